# Every field that FrameworkLauncher lacks.
name: train
description: résumé of a run
runtime: pytorch
restartScope: gang
maxRunTimeSec: 3600
env:
  NCCL_DEBUG: INFO
taskRoles:
  store:
    taskNumber: 1
    taskService:
      entryPoint: ./serve
  worker:
    taskNumber: 2
    dependsOn:
      - store
    rollingUpdate:
      maxUnavailable: 2
    taskService:
      entryPoint: |
        cd src
        python train.py
      processes: gpu
      workingDir: work
      stopGraceSec: 0
      progressTimeoutSec: 300
      startupTimeoutSec: 900
      resource:
        cpuNumber: 2
        memoryMB: 8Gi
        gpuNumber: 2
        gpuAttribute: 5
platformSpecificParameters:
  gangAllocation: true
