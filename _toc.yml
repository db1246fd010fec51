format: jb-book
root: book/intro
parts:
  - caption: In short
    chapters:
      - file: notebooks/15_scoreboard
      - file: book/live
  - caption: Bleeding, by cellular automata
    chapters:
      - file: notebooks/01_data
      - file: notebooks/02_automaton
      - file: notebooks/03_segmenter
      - file: notebooks/04_dice_against_size
      - file: notebooks/05_steps
      - file: notebooks/14_your_model
  - caption: On the chip
    chapters:
      - file: notebooks/06_engine
      - file: notebooks/07_firmware
      - file: notebooks/08_depth
  - caption: Anomalies
    chapters:
      - file: notebooks/09_ensemble
      - file: notebooks/10_mobilenet
  - caption: Both together
    chapters:
      - file: notebooks/11_joint
      - file: notebooks/12_review
  - caption: Motion
    chapters:
      - file: notebooks/13_motion
  - caption: Reference
    chapters:
      - file: book/glossary
      - file: book/reference/commands
      - file: book/reference/evaluate
      - file: book/reference/review
      - file: book/reference/track
      - file: book/reference/parameters
      - file: book/reference/api
      - file: book/reference/inputs
      - file: book/reference/formats
      - file: book/reference/models
      - file: book/reference/benchmarks
      - file: book/reference/engine
      - file: book/reference/export
      - file: book/reference/serial
      - file: book/contributing
      - file: book/bibliography
