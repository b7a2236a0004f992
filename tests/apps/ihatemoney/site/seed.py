"""Creates one project for each test, so that tests are independent."""

import datetime

from ihatemoney.models import Bill, Person, Project, db
from werkzeug.security import generate_password_hash

from server import app

BILLS = [("Courses", "Alice", 60), ("Essence", "Bruno", 30), ("Cinéma", "Chloé", 15)]

with app.test_request_context():
    for index in range(1, 13):
        password = generate_password_hash("code-secret", "pbkdf2:sha256:1")
        project = Project(id=f"coloc{index}", name=f"Coloc {index}", password=password, contact_email="coloc@example.com")
        project.default_currency = "XXX"
        members = {name: Person(name=name, project=project) for name in ["Alice", "Bruno", "Chloé", "David"]}
        db.session.add_all([project, *members.values()])
        db.session.flush()
        for day, (what, payer, amount) in enumerate(BILLS, 1):
            owers = [members[name] for name in ["Alice", "Bruno", "Chloé"]]
            bill = Bill(what=what, payer_id=members[payer].id, amount=amount, date=datetime.date(2024, 3, day), owers=owers)
            bill.original_currency, bill.converted_amount = "XXX", amount
            db.session.add(bill)
    db.session.commit()
