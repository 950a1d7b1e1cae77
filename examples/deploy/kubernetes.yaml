# Build the Dockerfile, push the image to a registry of yours, and name it below. Then:
#
#   kubectl create configmap rxhub --from-file=pipeline.yaml
#   kubectl create secret generic rxhub --from-file=hub-connection
#   kubectl apply -f kubernetes.yaml
#
# To reload, once a changed ConfigMap has reached the pod: kubectl exec rxhub-0 -- sh -c 'kill -HUP 1'
apiVersion: v1
kind: Service
metadata:
  name: rxhub
spec:
  clusterIP: None
  # A pod is not ready while a hub or a sink is down, which is when its metrics are needed most.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: rxhub }
  ports:
    - { name: metrics, port: 9464, targetPort: metrics }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: rxhub
spec:
  serviceName: rxhub
  # The checkpoints are on the pod's volume. Move them to blobs before you add replicas, or each reads everything.
  replicas: 1
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: rxhub }
  template:
    metadata:
      labels: { app.kubernetes.io/name: rxhub }
    spec:
      # The config's drainTimeout, and time to close the sinks and export telemetry.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        # Or each start would let the group read the dead letters.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: rxhub
          image: registry.example/rxhub:0.1.0
          args: [run, /etc/rxhub/pipeline.yaml, --metrics-port, "9464", --metrics-host, 0.0.0.0]
          ports:
            - { name: metrics, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /livez, port: metrics }
            periodSeconds: 2
            failureThreshold: 60
          # Never /readyz here: a restart cures no outage of a hub or a sink.
          livenessProbe:
            httpGet: { path: /livez, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            timeoutSeconds: 5
          # 150 MB plus twice the config's maxBufferBytes, and some to spare.
          resources:
            requests: { cpu: 500m, memory: 768Mi }
            limits: { memory: 768Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/rxhub, readOnly: true }
            - { name: secrets, mountPath: /etc/rxhub-secrets, readOnly: true }
            - { name: state, mountPath: /var/lib/rxhub }
      volumes:
        - name: config
          configMap: { name: rxhub }
        - name: secrets
          secret: { secretName: rxhub, defaultMode: 288 } # 0440
  # Checkpoints, dead letters and disk queues.
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
