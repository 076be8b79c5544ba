"""Tables, instrument files and folders of them, to one set of spectra."""
