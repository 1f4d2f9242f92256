from fedassay.engine.hooks import Attack


def evade() -> Attack:
    raise NotImplementedError
