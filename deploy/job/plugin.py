"""A characteristic of your own. Its code travels to the workers with the model."""

import postprob


@postprob.characteristic("domain")
def domain(emails):
    return [email and email.rpartition("@")[2].lower() for email in emails]
