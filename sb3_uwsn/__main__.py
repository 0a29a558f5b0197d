"""``python -m sb3_uwsn`` is the ``sb3-uwsn`` command."""

from sb3_uwsn.cli import main

if __name__ == "__main__":
    main()
