# A run on a cluster that KubeRay 1.6 or later makes for it. Set the image and the bucket, and create the
# secret `postprob-storage` with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_DEFAULT_REGION.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: postprob
spec:
  entrypoint: >-
    postprob run s3://BUCKET/data --out s3://BUCKET/runs/first --resume
    --model job/model.toml --plugin job/plugin.py --engine ray --json
  backoffLimit: 2  # each retry has a new cluster, and --resume goes on from the log
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"  # RAY_VERSION of the image
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # no actors here: the head reads the data and writes the log
      template:
        spec:
          containers:
            - name: head
              image: postprob:latest
              imagePullPolicy: IfNotPresent
              envFrom:
                - secretRef: {name: postprob-storage}
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: workers
        replicas: 3
        minReplicas: 3
        maxReplicas: 3
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: postprob:latest
                imagePullPolicy: IfNotPresent
                envFrom:
                  - secretRef: {name: postprob-storage}
                resources:
                  requests: {cpu: "4", memory: 8Gi}
                  limits: {cpu: "4", memory: 8Gi}
