# The paper's critic: donut critic run --config configs/paper-critic.yaml --teacher MODEL ...
# It tuned every weight, at a rate of 0.00001. An adapter needs a higher one, so ours is kept.
base: FacebookAI/roberta-large
epochs: 3
batch-size: 40
max-length: 512
