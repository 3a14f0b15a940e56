"""Users' own kernels: their syntax, their launches, and what each work-item touches."""
