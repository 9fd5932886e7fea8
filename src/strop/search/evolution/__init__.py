"""What the evolutionary strategies share: a population, selection and variation operators."""
