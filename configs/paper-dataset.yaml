# The paper's DONUT. Its teacher is retired, so name one:
#   donut build --config configs/paper-dataset.yaml --teacher MODEL --base-url URL --out run
sources: [dailydialog, dream, mutual, soda]
dialogues: 2500   # 10,000 in all
candidates: 10
hops: 3
temperature: 0.5
max-tokens: 300
min-critic: 0.5   # our reading; the paper does not state it
min-helpfulness: 0.95
scorer: allenai/cosmo-xl
keep-leaks: true  # the paper has no leak check
