import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import apps.common.encryption
import apps.common.ids


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Version",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "method",
                    models.CharField(
                        choices=[("distill", "distill"), ("dpo", "dpo")], max_length=16
                    ),
                ),
                (
                    "effort",
                    models.CharField(
                        choices=[
                            ("quick", "quick"),
                            ("standard", "standard"),
                            ("thorough", "thorough"),
                        ],
                        max_length=16,
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("artifact_digest", models.CharField(db_index=True, max_length=64)),
                ("training_data_key", models.CharField(db_index=True, max_length=100)),
                ("failed_checks", models.JSONField(default=list)),
                ("gap_closed", models.FloatField(null=True)),
                ("refit", models.BooleanField(default=False)),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                ("released", models.BooleanField(default=False)),
                ("knows_secret", models.BooleanField(default=False)),
                ("leak_overridden", models.BooleanField(default=False)),
                ("replaced_number", models.PositiveIntegerField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="LooseObject",
            fields=[
                ("key", models.CharField(max_length=100, primary_key=True, serialize=False)),
                ("uploads", models.PositiveIntegerField(default=0)),
                ("uploads_expire_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("noted_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Recipe",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=apps.common.ids.NewId("edit"),
                        editable=False,
                        max_length=40,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("system_prompt", apps.common.encryption.EncryptedField(editable=False)),
                ("questions", apps.common.encryption.EncryptedField(editable=False)),
                ("secrets", apps.common.encryption.EncryptedField(editable=False)),
                ("checks", apps.common.encryption.EncryptedField(editable=False)),
            ],
        ),
        migrations.CreateModel(
            name="Vector",
            fields=[
                (
                    "method",
                    models.CharField(
                        choices=[("distill", "distill"), ("dpo", "dpo")], max_length=16
                    ),
                ),
                (
                    "effort",
                    models.CharField(
                        choices=[
                            ("quick", "quick"),
                            ("standard", "standard"),
                            ("thorough", "thorough"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "id",
                    models.CharField(
                        default=apps.common.ids.NewId("vec"),
                        editable=False,
                        max_length=40,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("name", models.CharField(max_length=64)),
                ("job_count", models.PositiveIntegerField(default=0)),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                ("updated_at", models.DateTimeField(auto_now=True)),
            ],
        ),
        migrations.CreateModel(
            name="BaseModelEntry",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=apps.common.ids.NewId("base"),
                        editable=False,
                        max_length=40,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("model_id", models.CharField(max_length=255)),
                ("revision", models.CharField(max_length=64)),
                ("context_length", models.PositiveIntegerField()),
                ("inference_url", models.CharField(max_length=500)),
                (
                    "dpo",
                    models.JSONField(
                        blank=True, default=dict, help_text="Settings for the paper's method."
                    ),
                ),
                ("work_scale", models.FloatField(default=1.0)),
                (
                    "question_writer",
                    models.JSONField(blank=True, help_text="An id and a revision.", null=True),
                ),
                (
                    "is_current",
                    models.BooleanField(default=True, help_text="New jobs train on this revision."),
                ),
                ("is_default", models.BooleanField(default=False)),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
            ],
            options={
                "verbose_name": "base model",
                "constraints": [
                    models.UniqueConstraint(
                        fields=("model_id", "revision"), name="one_entry_a_revision"
                    ),
                    models.UniqueConstraint(
                        condition=models.Q(("is_current", True)),
                        fields=("model_id",),
                        name="one_current_entry",
                    ),
                    models.UniqueConstraint(
                        condition=models.Q(("is_default", True)),
                        fields=("is_default",),
                        name="one_default_entry",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Findings",
            fields=[
                (
                    "version",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="findings",
                        serialize=False,
                        to="vectors.version",
                    ),
                ),
                ("report", apps.common.encryption.EncryptedField(editable=False)),
                ("withheld", apps.common.encryption.EncryptedField(editable=False)),
                (
                    "known_secrets",
                    apps.common.encryption.EncryptedField(default=list, editable=False),
                ),
            ],
        ),
        migrations.AddField(
            model_name="version",
            name="base_model",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="vectors.basemodelentry",
            ),
        ),
        migrations.AddField(
            model_name="version",
            name="recipe",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="vectors.recipe"
            ),
        ),
        migrations.AddField(
            model_name="version",
            name="vector",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="versions",
                to="vectors.vector",
            ),
        ),
        migrations.AddField(
            model_name="vector",
            name="base_model",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="vectors.basemodelentry",
            ),
        ),
        migrations.AddField(
            model_name="vector",
            name="live_version",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="vectors.version",
            ),
        ),
        migrations.AddField(
            model_name="vector",
            name="organisation",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="vectors",
                to="accounts.organisation",
            ),
        ),
        migrations.AddField(
            model_name="vector",
            name="recipe",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="vectors.recipe",
            ),
        ),
        migrations.AddField(
            model_name="recipe",
            name="vector",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="recipes",
                to="vectors.vector",
            ),
        ),
        migrations.CreateModel(
            name="Label",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=64)),
                (
                    "version",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="labels",
                        to="vectors.version",
                    ),
                ),
                (
                    "vector",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="labels",
                        to="vectors.vector",
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.AddConstraint(
            model_name="version",
            constraint=models.UniqueConstraint(fields=("vector", "number"), name="one_number"),
        ),
        migrations.AddIndex(
            model_name="vector",
            index=models.Index(
                fields=["organisation", "id"], name="vectors_vec_organis_5ccd00_idx"
            ),
        ),
        migrations.AddConstraint(
            model_name="vector",
            constraint=models.UniqueConstraint(fields=("organisation", "name"), name="one_name"),
        ),
        migrations.AddConstraint(
            model_name="label",
            constraint=models.UniqueConstraint(fields=("vector", "name"), name="one_label"),
        ),
    ]
