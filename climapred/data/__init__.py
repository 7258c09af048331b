"""Reading, checking, fetching and preparing gridded data. Nothing here imports torch."""
