# A larger reasoner on one GPU: doctor train run --config configs/gpu.yaml --out DIR
base: Qwen/Qwen3-8B
qlora: true
rank: 32
learning-rate: 0.0002
batch-size: 64
