"""The paper's multilayer perceptron."""
