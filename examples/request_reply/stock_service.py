"""Answers stock questions over AMQP."""

import argparse

import pika

STOCK = {"bolt": 120, "nut": 75}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--url", default="amqp://guest:guest@127.0.0.1:5672/")
channel = pika.BlockingConnection(pika.URLParameters(parser.parse_args().url)).channel()
channel.queue_declare("stock-questions", durable=True)
channel.queue_bind("stock-questions", "amq.mesh", "ask/stock")
print("answering stock questions", flush=True)

for delivery, request, body in channel.consume("stock-questions"):
    article = body.decode()
    answer = pika.BasicProperties(correlation_id=request.correlation_id)
    text = f"{article}: {STOCK.get(article, 0)} in stock"
    channel.basic_publish("amq.mesh", request.reply_to, text, answer)
    channel.basic_ack(delivery.delivery_tag)
