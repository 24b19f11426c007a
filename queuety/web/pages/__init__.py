"""The pages. They are plain HTML, and a small script keeps them live."""
