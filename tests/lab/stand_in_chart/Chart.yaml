# A stand-in for the GPU Operator's chart. It has no operator: the test plays that part.
apiVersion: v2
name: gpu-operator
version: 0.0.0
