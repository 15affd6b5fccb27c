# The shipped critic, for `make critic`. Its counterfactuals and changed facts come with the seed.
rationales: seed
teacher: none
