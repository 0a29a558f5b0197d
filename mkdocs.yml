site_name: sb3_uwsn
site_description: Sensor scheduling for underwater bearing-only tracking, and D3QNPER for Stable-Baselines3
use_directory_urls: false  # so that the built pages also open from disk
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: material
  font: false  # the site needs no network
  features: [navigation.sections, navigation.footer, content.code.copy]

nav:
  - Home: index.md
  - Glossary: glossary.md
  - For SB3 users:
      - D3QNPER on other envs: tutorials/d3qnper-elsewhere.md
      - Default hyperparameters: defaults.md
      - D3QNPER: d3qn_per.md
      - The set network: set_network.md
  - For researchers:
      - First training: tutorials/first-training.md
      - Lifetime and faults: tutorials/lifetime-and-faults.md
      - Writing a scheduler: tutorials/writing-a-scheduler.md
      - Your own models: tutorials/your-own-models.md
      - Training with YAML: tutorials/training-with-yaml.md
      - Reproducing the paper: tutorials/reproducing-the-paper.md
  - For engineers:
      - Your own array and tracks: tutorials/your-array.md
      - Real measurements: tutorials/live-use.md
      - Your own files: files.md
      - Live use: live.md
  - Tasks:
      - The model: model.md
      - Choosing who reports: environments.md
      - The watch: watch.md
      - Traffic: traffic.md
  - Measurements:
      - Results: results.md
      - The paper's experiment: reproduction.md
      - Speed: speed.md
  - Reference:
      - Settings: settings.md
      - Schedulers: schedulers.md
      - Comparing: compare.md
      - Extending: extending.md
      - Commands: commands.md
      - RL Zoo: zoo.md
      - Sweeps: sweeps.md
      - API: api.md
      - Architecture: architecture.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

extra_css: [tables.css]

hooks: [docs/hooks.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: sphinx
            docstring_section_style: list
            docstring_options: {warn_unknown_params: false}
            heading_level: 3
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false
