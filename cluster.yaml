# An autoscaling Ray cluster on AWS: one head, and up to eight spot workers while there is work.
#
#   ray up cluster.yaml
#   ray dashboard cluster.yaml     # keep it running: a tunnel to http://127.0.0.1:8265
#   rlsweep submit experiments/quickstart.yaml --jobs-url http://127.0.0.1:8265 --out s3://BUCKET/quickstart
#   ray down cluster.yaml
#
# It passes Ray's schema, but has not been launched on AWS. docs/cluster.md says what to set up first.
cluster_name: rlsweep
max_workers: 8
idle_timeout_minutes: 5

# `ray up` sends ~/.ray/auth_token to the nodes, and makes one if there is none.
auth_mode: token

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

# The first two numbers of Ray's and of Python's version must match those on your machine.
docker:
  image: rayproject/ray:2.61.0-py311-cpu
  container_name: ray

head_node_type: head
available_node_types:
  head:
    # The head runs the sweep, and leaves the trials to the workers.
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      # An Ubuntu image with Docker. EC2 looks up its id for the region.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-22.04/latest/ami-id
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}
  spot:
    min_workers: 0
    max_workers: 8
    # Add what `resources.custom` asks for here, such as simulator_licence: 4.
    resources: {CPU: 16}
    node_config:
      InstanceType: c6i.4xlarge
      ImageId: *image
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: *disk
      # Trials write to the bucket themselves, so this profile must allow that.
      IamInstanceProfile: {Name: rlsweep-worker}

# rlsweep's dependencies. rlsweep itself comes with each job.
setup_commands:
  # The default build brings gigabytes of CUDA. For GPU nodes, drop the --index-url.
  - pip install torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu
  - >-
    pip install 'ray[rllib,default]==2.61.0' torch==2.13.0 gymnasium==1.2.2 numpy==2.4.6
    pandas==3.1.2 pyarrow==27.0.0 scipy==1.17.1 ruamel.yaml==0.19.1 pydantic==2.14.4
    typer==0.29.5 rich==15.0.0 vl-convert-python==1.9.0.post1 jinja2==3.1.6
    filelock==4.7.0 psutil==7.2.2 tensorboardX==2.6.5 threadpoolctl==3.8.0 llvmlite==0.50.0
    cloudpickle==3.1.3 choix==0.4.1 pillow==13.0.0 optuna==5.1.0
head_setup_commands:
  - pip install 'boto3>=1.35,<2'

# The dashboard listens on the head's loopback address, so only the tunnel reaches it.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --object-manager-port=8076
    --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
    --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
    --disable-usage-stats
  # EC2 gives a spot instance two minutes' notice. Ray is told, so that the node's trials save first.
  - |
    export RAY_ADDRESS=$RAY_HEAD_IP:6379 HAS_NOTICE='from requests import get, put
    url, key = "http://169.254.169.254/latest/", "X-aws-ec2-metadata-token"
    token = put(url + "api/token", headers={key + "-ttl-seconds": "60"}, timeout=2).text
    get(url + "meta-data/spot/instance-action", headers={key: token}, timeout=2).raise_for_status()'
    nohup setsid --fork sh -c 'until python -c "$HAS_NOTICE"; do sleep 5; done
    ray drain-node --reason=DRAIN_NODE_REASON_PREEMPTION --reason-message=spot \
      --deadline-remaining-seconds=110' </dev/null >/dev/null 2>&1
