def doubled(batch):
    import pyarrow.compute as pc

    return batch.append_column("twice", pc.multiply(batch["n"], 2))
