# One machine, shared by a team:  heddle serve --config heddle.yaml
#
# Every key is optional, and docs/reference/configuration.md lists them all. Relative paths
# start at this file's folder.

listen: 127.0.0.1:9086

# Without this key there is one node, as detected. A list splits the machine into
# virtual nodes, whose GPUs need no hardware.
# nodes:
#   - {gpus: 4, cpus: 32, memory-mb: 256Gi, gpu-type: A100}
#   - {gpus: 0, cpus: 16, memory-mb: 64Gi, label: cpu}

# Queues, as on Hadoop. Without this key each user gets an equal share.
fair-scheduler: fair-scheduler.xml

scheduler:
  # The time that a preempted task has to save a checkpoint.
  wait-before-kill: 1m

service:
  # How long an ended job's status and logs stay.
  retain-completed: 90d
