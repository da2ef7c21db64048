name: memorization
