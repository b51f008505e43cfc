import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import apps.common.ids


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("vectors", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Job",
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
                        default=apps.common.ids.NewId("job"),
                        editable=False,
                        max_length=40,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                (
                    "kind",
                    models.CharField(
                        choices=[("train", "Train"), ("refit", "Refit"), ("retrain", "Retrain")],
                        max_length=16,
                    ),
                ),
                ("promote", models.BooleanField()),
                ("key_id", models.CharField(blank=True, max_length=40)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                        max_length=16,
                    ),
                ),
                ("phase", models.CharField(blank=True, max_length=16)),
                ("progress", models.FloatField(default=0.0)),
                ("error_code", models.CharField(blank=True, max_length=32)),
                ("error_message", models.TextField(blank=True)),
                ("turn", models.BigIntegerField(default=0)),
                ("run_after", models.DateTimeField(default=django.utils.timezone.now)),
                ("attempt", models.PositiveIntegerField(default=0)),
                ("failures", models.PositiveIntegerField(default=0)),
                ("worker", models.CharField(blank=True, max_length=255)),
                ("lease_expires_at", models.DateTimeField(null=True)),
                ("checkpoint_key", models.CharField(blank=True, max_length=100)),
                ("worker_seconds", models.FloatField(default=0.0)),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                ("started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "base_model",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="vectors.basemodelentry",
                    ),
                ),
                (
                    "organisation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="jobs",
                        to="accounts.organisation",
                    ),
                ),
                (
                    "previous",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="vectors.version",
                    ),
                ),
                (
                    "recipe",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="vectors.recipe",
                    ),
                ),
                (
                    "vector",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="jobs",
                        to="vectors.vector",
                    ),
                ),
                (
                    "version",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="job",
                        to="vectors.version",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="JobEvent",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("type", models.CharField(max_length=16)),
                ("message", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="events",
                        to="jobs.job",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="LossPoint",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("step", models.PositiveIntegerField()),
                ("loss", models.FloatField()),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="losses",
                        to="jobs.job",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="TypicalDuration",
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
                (
                    "kind",
                    models.CharField(
                        choices=[("train", "Train"), ("refit", "Refit"), ("retrain", "Retrain")],
                        max_length=16,
                    ),
                ),
                ("seconds", models.FloatField()),
                (
                    "base_model",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="vectors.basemodelentry",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Worker",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=255)),
                ("started_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("seen_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "base_model",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="workers",
                        to="vectors.basemodelentry",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="WorkerTime",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("day", models.DateField()),
                ("key_id", models.CharField(blank=True, max_length=40)),
                ("vector_name", models.CharField(max_length=64)),
                ("seconds", models.FloatField(default=0.0)),
                (
                    "organisation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="worker_time",
                        to="accounts.organisation",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["organisation", "id"], name="jobs_job_organis_644a8e_idx"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                fields=["organisation", "status", "id"], name="jobs_job_organis_30d381_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["status", "id"], name="jobs_job_status_068f92_idx"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                fields=["status", "base_model", "turn", "id"], name="jobs_job_status_0bf90c_idx"
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(fields=("vector", "number"), name="one_job_number"),
        ),
        migrations.AddConstraint(
            model_name="typicalduration",
            constraint=models.UniqueConstraint(
                fields=("base_model", "method", "effort", "kind"), name="one_duration"
            ),
        ),
        migrations.AddConstraint(
            model_name="worker",
            constraint=models.UniqueConstraint(fields=("name", "base_model"), name="one_worker"),
        ),
        migrations.AddConstraint(
            model_name="workertime",
            constraint=models.UniqueConstraint(
                fields=("organisation", "day", "key_id", "vector_name"), name="one_worker_time"
            ),
        ),
    ]
