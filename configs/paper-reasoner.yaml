# The paper's DOCTOR, as an adapter: doctor train run --config configs/paper-reasoner.yaml --out DIR
base: facebook/opt-1.3b
learning-rate: 0.0005
epochs: 5
empty-weight: 1
