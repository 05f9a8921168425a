site_name: estkit
site_dir: build/site
use_directory_urls: false
theme: readthedocs
validation:
  anchors: warn
hooks:
  - scripts/docs_hooks.py
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_if_no_docstring: true
            show_source: false
            show_signature_annotations: true
            extensions:
              - scripts/docs_hooks.py:Docstrings
