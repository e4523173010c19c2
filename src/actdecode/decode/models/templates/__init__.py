"""The default model: shrinkage LDA on templates."""
