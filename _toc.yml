format: jb-book
root: book/intro
parts:
  - caption: Bleeding, by cellular automata
    chapters:
      - file: notebooks/01_data
      - file: notebooks/02_automaton
      - file: notebooks/03_segmenter
      - file: notebooks/04_dice_against_size
      - file: notebooks/05_steps
  - caption: On the chip
    chapters:
      - file: notebooks/06_engine
      - file: notebooks/07_firmware
  - caption: Reference
    chapters:
      - file: book/reference/commands
      - file: book/reference/inputs
      - file: book/reference/formats
      - file: book/reference/engine
      - file: book/reference/serial
      - file: book/bibliography
