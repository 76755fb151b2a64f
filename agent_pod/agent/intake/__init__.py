"""How an idle pod gets its task.

A queue carries only task ids, from RabbitMQ or straight from the controller. The claim decides who
runs the task, so a lost or repeated message does no harm.
"""
