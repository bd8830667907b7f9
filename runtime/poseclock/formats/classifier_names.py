"""The classifier names, in a module that the command line can import without loading any library."""

# A bundle's default classifier is the first of these that it contains.
CLASSIFIERS = ("int8.tflite", "dynamic.tflite", "float16.tflite", "float32.tflite", "int8.onnx", "float32.onnx")
