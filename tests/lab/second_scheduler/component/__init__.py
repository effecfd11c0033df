"""A second kube-scheduler, which takes the pods that name it."""
