# Three replicas of an HTTP service, restarted for ever and probed for health.
#
#   heddle submit examples/model-server/job.yaml
#   heddle logs model-server        # shows where each replica listens
#   heddle stop model-server
#
# Edit the file and submit it again to replace the replicas one by one.
name: model-server
platformSpecificParameters:
  taskServiceHealthCheck:
    healthCheckType: WEB
    webUrl: http://${CONTAINER_IP}:${HEDDLE_PORT_HTTP}/health
    delaySeconds: 1
    intervalSeconds: 2
    timeoutSeconds: 5
    consecutiveFailures: 3
    gracePeriodSeconds: 60
taskRoles:
  server:
    taskNumber: 3
    taskRetryPolicy:
      maxRetryCount: -2
    rollingUpdate:
      maxUnavailable: 1
    taskService:
      version: 1
      sourceLocations: [serve.py]
      entryPoint: python3 serve.py --host "$CONTAINER_IP" --port "$HEDDLE_PORT_HTTP"
      resource:
        cpuNumber: 1
        memoryMB: 512
        portDefinitions:
          http: {count: 1}
