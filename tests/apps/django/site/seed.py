import django
from django.core.management import call_command

django.setup()
call_command("migrate", verbosity=0)

from django.contrib.auth.models import Group, Permission, User

User.objects.create_superuser("admin", "admin@example.test", "demo-pass")
for name in ["ana", "ben", "cleo"]:
    User.objects.create_user(name, f"{name}@example.test", "demo-pass")
for name in ["Editors", "Reviewers", "Support"]:
    Group.objects.create(name=name).permissions.set(Permission.objects.filter(codename="view_user"))
