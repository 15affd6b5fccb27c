"""Timings, side by side with plain transformers and llama.cpp: `make benchmark`."""
