site_name: bmigym
site_description: Gymnasium environments for closed-loop brain-machine interface research
strict: true
use_directory_urls: false  # So that site/index.html opens with no server.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # The site fetches nothing.
  features: [navigation.sections, navigation.footer, content.code.copy]
extra_css: [wide.css]
markdown_extensions: [pymdownx.superfences]
hooks: [docs/.site/examples.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/.site/docstrings.py]
            docstring_style: null
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            line_length: 80
            show_root_toc_entry: false
            show_source: false
            show_labels: false

nav:
  - Home: index.md
  - Tutorials:
      - compare-decoders.md
      - fitting.md
      - benchmark-your-decoder.md
      - learning.md
  - The four systems:
      - cursor.md
      - wrist-eeg.md
      - strain.md
      - stimulation.md
  - Tools:
      - decoders.md
      - environments.md
      - files.md
      - analysis.md
      - suites.md
      - watching.md
      - serve.md
      - extending.md
  - Models and evidence:
      - Cursor validation: validation.md
      - Cursor model: cursor-model.md
      - Fitting: fitting-model.md
      - Decoders: decoders-model.md
      - Wrist EEG: wrist-eeg-model.md
      - Strain: strain-model.md
      - Stimulation: stimulation-model.md
      - leaderboard.md
      - speed.md
  - Reference:
      - architecture.md
      - Python:
          - reference/agents.md
          - reference/analysis.md
          - reference/bench.md
          - reference/biomech.md
          - reference/data.md
          - reference/decoders.md
          - reference/envs.md
          - reference/sim.md
          - reference/stim.md
          - reference/sysid.md
          - reference/viz.md
