# Kubeflow Trainer's Helm values. The image's tag comes from cluster/versions.yaml.

# The names that upstream's own release has.
fullnameOverride: kubeflow-trainer

# JobSet is a component of its own; a second copy would take the same names.
jobset:
  install: false

manager:
  config:
    # One replica: after a restart there is no lease to wait out.
    leaderElection:
      leaderElect: false
