"""The language-model benchmark: Parley beside llama.cpp."""
