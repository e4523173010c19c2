"""What is done to responses before a model reads them: scaling, reliable voxels, PCA and alignment."""
