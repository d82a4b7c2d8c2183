site_name: detkit
docs_dir: ../docs
site_dir: ../build/site
use_directory_urls: false # so that the pages also open from disk

nav:
  - index.md
  - tutorial.md
  - Guides:
      - guides/score-files.md
      - guides/training-loop.md
      - guides/check-an-export.md
      - guides/find-errors.md
      - guides/post-process.md
      - guides/migrate.md
      - examples/README.md
  - Reference:
      - reference/commands.md
      - reference/files.md
      - reference/evaluation.md
      - reference/protocols.md
      - reference/training.md
      - reference/compat.md
      - reference/decisions.md
      - reference/errors.md
      - reference/labels.md
      - reference/label-issues.md
      - reference/calibration.md
      - reference/panoptic.md
      - reference/classification.md
      - reference/models.md
      - reference/postprocessing.md
      - reference/heads.md
      - reference/boxes.md
      - reference/suppression.md
      - reference/windows.md
      - reference/targets.md
      - reference/deployment.md
  - Python API:
      - reference/api/index.md
      - reference/api/boxes.md
      - reference/api/data.md
      - reference/api/postprocessing.md
      - reference/api/heads.md
      - reference/api/evaluation.md
      - reference/api/decisions.md
      - reference/api/analysis.md
      - reference/api/segmentation.md
      - reference/api/compat.md
      - reference/api/runtime.md
  - About:
      - glossary.md
      - performance.md
      - performance-table.md
      - changelog.md
      - development.md

validation:
  nav: { omitted_files: warn }
  links: { anchors: warn }

theme:
  name: readthedocs
  highlightjs: false # it would come from the network

extra_css: [reference/api/members.css]

markdown_extensions:
  - toc:
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [..]
          options:
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
            docstring_section_style: list
            heading_level: 3
            inherited_members: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            # Members that only detkit's own packages use. tests/test_docstrings.py reads these too.
            filters:
              - "!^_"
              - "^__call__$"
              - "!^(unchecked|replace_unchecked|xywh_view|listing|renamed|has_no_sizes)$"
              - "!^(origin|outlines|extras|image_extras|dataset_extras|ROW_COLUMNS)$"
              - "!^(spans|bounds|measured|from_edges|from_coded)$"
              - "!^(inverses|for_input|new_tensor|write)$"
              - "!^(cut_at|short_threshold|in_order_of|over|outcomes|parameters)$"
