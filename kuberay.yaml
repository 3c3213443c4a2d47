# An autoscaling Ray cluster on Kubernetes: one head, and up to eight workers while there is work.
#
#   kubectl apply -f kuberay.yaml
#   kubectl port-forward service/rlsweep-head-svc 8265     # keep it running
#   rlsweep submit experiments/quickstart.yaml --jobs-url http://127.0.0.1:8265 --out s3://BUCKET/quickstart
#   kubectl delete -f kuberay.yaml
#
# It needs KubeRay 1.6 or later, and has not been launched. docs/kubernetes.md says what to set up first.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: rlsweep
  annotations:
    # The Ray containers keep their own `command` and `args`.
    ray.io/overwrite-container-cmd: "true"
spec:
  rayVersion: "2.61.0"

  # KubeRay makes a token, and keeps it in a Secret that has the cluster's name.
  authOptions: {mode: token}

  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 300
    securityContext: &unprivileged
      runAsNonRoot: true
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}

  headGroupSpec:
    serviceType: ClusterIP
    # The head runs the sweep, and leaves the trials to the workers.
    resources: {CPU: "0"}
    rayStartParams:
      # The dashboard listens on the pod's loopback address, so only port-forward reaches it.
      dashboard-host: 127.0.0.1
      disable-usage-stats: "true"
    template:
      metadata:
        # The job ends with the head, so Kubernetes must not move it to save a machine.
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
          karpenter.sh/do-not-disrupt: "true"
      spec:
        # Each pod installs rlsweep's dependencies before Ray starts. rlsweep itself comes with each job.
        initContainers:
          - &cpu-torch
            name: cpu-torch
            # The first two numbers of Ray's and of Python's version must match those on your machine.
            image: &image rayproject/ray:2.61.0-py311-cpu
            command: [sh, -c]
            # The default build brings gigabytes of CUDA.
            args:
              - pip install torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu
            env:
              - &packages {name: PYTHONUSERBASE, value: /opt/packages}
              - {name: PIP_USER, value: "1"}
              - {name: PIP_NO_CACHE_DIR, value: "1"}
            volumeMounts: &mounts
              - {name: packages, mountPath: /opt/packages}
              # For results in a shared folder, enable this and the volume below.
              #- {name: results, mountPath: /mnt/results}
            resources:
              limits: {cpu: 1, memory: 4Gi}
            securityContext: *unprivileged
          - &dependencies
            <<: *cpu-torch
            name: dependencies
            args:
              - >-
                pip install 'ray[rllib,default]==2.61.0' torch==2.13.0 gymnasium==1.2.2 numpy==2.4.6
                pandas==3.1.2 pyarrow==27.0.0 scipy==1.17.1 ruamel.yaml==0.19.1 pydantic==2.14.4
                typer==0.29.5 rich==15.0.0 vl-convert-python==1.9.0.post1 jinja2==3.1.6
                filelock==4.7.0 psutil==7.2.2 tensorboardX==2.6.5 threadpoolctl==3.8.0 llvmlite==0.50.0
                cloudpickle==3.1.3 choix==0.4.1 pillow==13.0.0 optuna==5.1.0
        # KubeRay adds /dev/shm and the probes. Each request defaults to its limit.
        containers:
          - &ray
            name: ray
            image: *image
            # With `exec`, an eviction's SIGTERM goes to `ray start` and not to the shell.
            command: [/bin/bash, -c]
            args: ['ulimit -n 65536; eval "exec $KUBERAY_GEN_RAY_START_CMD"']
            resources:
              limits: {cpu: 2, memory: 12Gi}
            env: [*packages]
            # The bucket's keys and region.
            envFrom:
              - secretRef: {name: rlsweep-s3, optional: true}
            volumeMounts: *mounts
            securityContext: *unprivileged
        volumes: &volumes
          - {name: packages, emptyDir: {}}
          #- {name: results, persistentVolumeClaim: {claimName: rlsweep-results}}

  workerGroupSpecs:
    - groupName: cpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      # Trials may reserve 70% of the memory limit. KubeRay's default would leave none for Ray.
      # Add what `resources.custom` asks for here, such as simulator_licence: "4".
      resources: {memory: 18G}
      rayStartParams: {disable-usage-stats: "true"}
      template:
        spec: &worker
          # For spot machines, add their nodeSelector and tolerations here.
          terminationGracePeriodSeconds: 120
          automountServiceAccountToken: false
          initContainers: [*cpu-torch, *dependencies]
          containers:
            - &worker-ray
              <<: *ray
              # What a machine of 16 CPUs and 32 GiB has left for one pod.
              resources:
                limits: {cpu: 14, memory: 24Gi}
              env:
                - *packages
                # How long trials have to save after SIGTERM. Keep it below the grace period.
                - {name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S, value: "110"}
          volumes: *volumes

    # For trials that ask for a GPU, enable this group. Its pods get torch with CUDA.
    #- groupName: gpu
    #  replicas: 0
    #  minReplicas: 0
    #  maxReplicas: 2
    #  resources: {memory: 18G}
    #  rayStartParams: {disable-usage-stats: "true"}
    #  template:
    #    spec:
    #      <<: *worker
    #      tolerations:
    #        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
    #      initContainers: [*dependencies]
    #      containers:
    #        - <<: *worker-ray
    #          image: rayproject/ray:2.61.0-py311-gpu
    #          resources:
    #            limits: {cpu: 6, memory: 24Gi, nvidia.com/gpu: 1}
---
# Only the cluster's own pods may connect to its pods. This does not hinder port-forward or the probes.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: rlsweep
spec:
  podSelector: &own-pods
    matchLabels: {ray.io/cluster: rlsweep}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: *own-pods
