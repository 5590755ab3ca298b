"""The experiment of Cheplanov et al. (2024): three networks, four losses and three weight decays."""
