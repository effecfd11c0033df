# What each node offers uncut.
apiVersion: v1
kind: ConfigMap
metadata:
  name: layout
data:
  whole: "8"
  slices: "0"
