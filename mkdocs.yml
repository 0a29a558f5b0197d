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
  - Tutorials:
      - First training: tutorials/first-training.md
      - Your own array and tracks: tutorials/your-array.md
      - Lifetime and faults: tutorials/lifetime-and-faults.md
      - Writing a scheduler: tutorials/writing-a-scheduler.md
      - Your own models: tutorials/your-own-models.md
      - Training with YAML: tutorials/training-with-yaml.md
      - Reproducing the paper: tutorials/reproducing-the-paper.md
      - Live use: tutorials/live-use.md
      - D3QNPER on other envs: tutorials/d3qnper-elsewhere.md
  - Measurements:
      - Results: results.md
      - Speed: speed.md
      - The paper's experiment: reproduction.md
  - Reference:
      - The model: model.md
      - Settings: settings.md
      - Environments: environments.md
      - Schedulers: schedulers.md
      - The watch: watch.md
      - Traffic: traffic.md
      - Extending: extending.md
      - D3QNPER: d3qn_per.md
      - The set network: set_network.md
      - Default hyperparameters: defaults.md
      - Comparing: compare.md
      - Commands: commands.md
      - Your own files: files.md
      - RL Zoo: zoo.md
      - Sweeps: sweeps.md
      - Live use: live.md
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
