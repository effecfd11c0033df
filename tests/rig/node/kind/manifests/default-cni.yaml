# kind applies this file, so it must hold something.
apiVersion: v1
kind: ConfigMap
metadata: {name: rig-no-cni, namespace: kube-system}
