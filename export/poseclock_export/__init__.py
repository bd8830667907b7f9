"""Conversion of a Keras model to checked TFLite and ONNX classifiers, and writing of their bundle."""
