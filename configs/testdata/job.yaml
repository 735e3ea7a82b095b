# Steps of four, lists, and a block of text.
---
taskRoles:
    worker:
        taskService:
            sourceLocations:
                - src
                - data.zip
                - tools
            entryPoint: |
                cd src
                make
                python train.py
            resource:
                cpuNumber: 1
                memoryMB: 1Gi

            env:
                A: "1"
                B: two
            stopGraceSec: 30
        taskNumber: 2
maxRunTimeSec: 1h30
