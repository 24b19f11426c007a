"""`rewind`, `fork` and `import`: a run goes on from where it was at an entry of its timeline."""
