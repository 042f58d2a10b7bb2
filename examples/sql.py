"""SmolLM2 writes SQL under a grammar that knows the table's columns, and sqlite3 runs it."""

import sqlite3

from transformers import AutoModelForCausalLM, AutoTokenizer

import enforcer
from enforcer_transformers import generate

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TABLE = "CREATE TABLE cities (name TEXT, country TEXT COLLATE NOCASE, population INTEGER)"
SQL = r"""
start: "SELECT " columns " FROM cities" (" WHERE " condition)? (" ORDER BY " COLUMN " DESC"?)? ";"
columns: "*" | "COUNT(*)" | COLUMN (", " COLUMN)*
condition: condition (" AND " | " OR ") condition | "(" condition ")" | COLUMN (" = " | " < " | " > ") VALUE
COLUMN: "name" | "country" | "population"
VALUE: /[0-9]{1,9}/ | /'[A-Za-z ]*'/
"""

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
request = f"{TABLE}\n\nWrite an SQL query for the names of the cities whose country is Japan."
query = generate(model, tokenizer, [{"role": "user", "content": request}], enforcer.Grammar(SQL), max_new_tokens=48)

database = sqlite3.connect(":memory:")
database.execute(TABLE)
rows = [("Tokyo", "Japan", 14_000_000), ("Osaka", "Japan", 2_700_000), ("Lyon", "France", 520_000)]
database.executemany("INSERT INTO cities VALUES (?, ?, ?)", rows)
print(query, database.execute(query).fetchall(), sep="\n")
