"""The mask and dictionary optimisation of Tao, Zhu, Sun, Wu and Zheng (2020), doi:10.1364/OE.396260."""
