"""An aligned judge: its file, its model and the examples that it was aligned on."""
