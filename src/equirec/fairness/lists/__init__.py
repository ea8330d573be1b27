"""Fair lists. Each is the top n by

    step × the blend's chance + (1 − step) × the base's chance + strength × ease × √visits × price

`allocation` finds the prices, `policy` each group's strength and step, and `cross_fitting` tries
them on users whose feedback had no say. `pricing` is what a model keeps of them.
"""
