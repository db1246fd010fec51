format: jb-book
root: book/intro
parts:
  - caption: Try it
    chapters:
      - file: book/live
  - caption: Bleeding, by cellular automata
    numbered: 1
    chapters:
      - file: notebooks/01_data
      - file: notebooks/02_automaton
      - file: notebooks/03_segmenter
      - file: notebooks/04_dice_against_size
      - file: notebooks/05_steps
  - caption: On the chip
    numbered: 1
    chapters:
      - file: notebooks/06_engine
      - file: notebooks/07_firmware
      - file: notebooks/08_depth
  - caption: Anomalies
    numbered: 1
    chapters:
      - file: notebooks/09_ensemble
      - file: notebooks/10_mobilenet
  - caption: Beyond the papers
    numbered: 1
    chapters:
      - file: notebooks/11_joint
      - file: notebooks/12_review
      - file: notebooks/13_motion
      - file: notebooks/14_your_model
  - caption: The verdicts
    numbered: 1
    chapters:
      - file: notebooks/15_scoreboard
  - caption: Using the models
    chapters:
      - file: book/reference/models
      - file: book/reference/commands
      - file: book/reference/inputs
      - file: book/reference/review
      - file: book/reference/track
      - file: book/reference/api
  - caption: Training and comparing
    chapters:
      - file: book/reference/parameters
      - file: book/reference/datasets
      - file: book/reference/training
      - file: book/reference/evaluate
  - caption: On a device
    chapters:
      - file: book/reference/firmware
      - file: book/reference/export
      - file: book/reference/engine
      - file: book/reference/serial
  - caption: Reference
    chapters:
      - file: book/glossary
      - file: book/reference/formats
      - file: book/reference/benchmarks
      - file: book/contributing
      - file: CHANGELOG
      - file: book/bibliography
