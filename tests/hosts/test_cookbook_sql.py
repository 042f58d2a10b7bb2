"""The cookbook's SQL recipe, on twenty model-written questions."""

import contextlib

import enforcer
from doc_blocks import ROOT, read_page

QUESTIONS = [
    "Which customers live in Lyon?",
    "How many customers are there?",
    "What is the average price of a product?",
    "Which products cost more than 20?",
    "List the names of the customers in alphabetical order.",
    "What is the total quantity ordered?",
    "How many orders has each customer placed?",
    "Which product is the most expensive?",
    "Show the title and quantity of each order.",
    "In which cities do the customers live?",
    "What are the names of the customers who ordered a lamp?",
    "How many customers live in each city?",
    "What is the revenue of each product?",
    "Which orders have a quantity above 5?",
    "What are the three cheapest products?",
    "Which products did Ada order?",
    "What is the name of the product with id 7?",
    "How much has each customer spent?",
    "Which city has the most orders?",
    "List each order with the name of its customer.",
]


def test_nearly_every_checked_query_runs():
    page, counts = read_page(ROOT / "docs" / "cookbook.md").run(), []
    for constraint in (page.syntax, enforcer.Checked(page.syntax, page.prepares)):
        queries = []
        for question in QUESTIONS:
            with contextlib.suppress(enforcer.Refusal, enforcer.CutShort, page.sqlite3.Error):
                queries.append(page.database.execute(page.query_for(question, constraint)))
        counts.append(len(queries))
    print("queries that run, without the check and with it:", counts)
    assert counts[1] >= 19 > counts[0]
